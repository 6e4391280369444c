"""`agentd eval`: tries a model on labelled cases, and grades the rows that it leaves."""
