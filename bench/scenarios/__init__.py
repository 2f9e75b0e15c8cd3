"""Every scenario, in the order of the page."""
from . import (adaptive, big_keys, big_reads, cluster, compression, expiry, hits, lifetimes, memory, network, oversight,
               persistence, pressure, quotas, replication, security, streams, throughput)

SCENARIOS = {scenario.name: scenario
             for module in (expiry, lifetimes, big_keys, big_reads, pressure, memory, hits, adaptive, compression,
                            quotas, throughput, streams, network, security, persistence, replication, cluster,
                            oversight)
             for scenario in module.SCENARIOS}
