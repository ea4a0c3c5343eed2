"""`simgap collect`: who is let in, how their conversations go, and the web app over both."""
