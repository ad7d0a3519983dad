"""Many runs at once: seeds and tuning, on this computer or on a Ray cluster."""
