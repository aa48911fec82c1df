"""Locate and decompress each cubin, PTX text and IR blob in a binary."""
