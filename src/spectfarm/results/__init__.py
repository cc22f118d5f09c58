"""What users get back from a store: tables, comparisons, power, and labelled arrays."""
