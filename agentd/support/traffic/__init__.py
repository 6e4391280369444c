"""How sources share hosts, threads and memory, so that a slow one delays no other."""
