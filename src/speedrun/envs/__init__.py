"""Batched environments and preprocessing. Nothing here imports torch, so workers start fast."""
