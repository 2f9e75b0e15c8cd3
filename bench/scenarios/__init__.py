"""Every scenario, in the order of the page."""
from . import adaptive, big_keys, expiry, hits, memory, network, oversight, persistence, replication, throughput

SCENARIOS = {scenario.name: scenario
             for module in (expiry, big_keys, memory, hits, adaptive, throughput, network, persistence, replication,
                            oversight)
             for scenario in module.SCENARIOS}
