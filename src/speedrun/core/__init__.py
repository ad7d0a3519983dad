"""Types, errors, seeding and saved state: what every other layer stands on."""
