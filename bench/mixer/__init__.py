"""Seeded workloads that mix everything, to find what passes the limit or holds up clients."""
