"""Servers on loopback that stand in for warehouses. Each `load` gives the site of a folder of Parquet tables."""
