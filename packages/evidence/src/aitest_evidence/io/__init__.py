"""Evidence files and journals: building, merging, reading, writing and migrating them."""
