"""Discovery, masks and leases, with one module per vendor."""
