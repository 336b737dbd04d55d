"""The release log: an append-only C2SP tile log of passports, endorsements, runs and receipts."""
