"""The daily work around the data: what is out of date, incidents, status and simulated deliveries."""
