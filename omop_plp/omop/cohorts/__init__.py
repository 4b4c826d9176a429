"""From cohort definitions to rows."""
