"""Reading a version back, and comparing it with its manifest, its index and itself."""
