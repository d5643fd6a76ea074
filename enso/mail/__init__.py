"""The owner's mail, over IMAP and SMTP."""
