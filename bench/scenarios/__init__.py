"""Every scenario, in the order of the page."""
from . import (adaptive, big_keys, big_reads, cluster, expiry, hits, lifetimes, memory, network, oversight,
               persistence, replication, security, streams, throughput)

SCENARIOS = {scenario.name: scenario
             for module in (expiry, lifetimes, big_keys, big_reads, memory, hits, adaptive, throughput, streams,
                            network, security, persistence, replication, cluster, oversight)
             for scenario in module.SCENARIOS}
