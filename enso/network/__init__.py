"""Reaching the outside: proxies, certificates and downloads."""
