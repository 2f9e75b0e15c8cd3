"""Every scenario, in the order of the page."""
from . import (adaptive, big_keys, big_reads, cluster, expiry, hits, memory, network, oversight, persistence,
               replication, throughput)

SCENARIOS = {scenario.name: scenario
             for module in (expiry, big_keys, big_reads, memory, hits, adaptive, throughput, network, persistence,
                            replication, cluster, oversight)
             for scenario in module.SCENARIOS}
