"""Results as GeoTIFFs, tables, styles and reports."""
