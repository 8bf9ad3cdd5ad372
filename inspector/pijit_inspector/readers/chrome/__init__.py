"""Chrome trace JSON, which the other readers meet too."""
