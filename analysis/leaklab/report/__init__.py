"""Stage 5: from stored results to tables, charts and pages."""
