"""Every format of the report, all from one verification."""
