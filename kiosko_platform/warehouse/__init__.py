"""What is stored: delivered files, verdicts, tables and the audit log, each written whole or not at all."""
