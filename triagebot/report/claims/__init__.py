"""What a report says: its scope, symptom, expected values, versions and further cases."""
