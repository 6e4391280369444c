"""What the agent may do: policy, grants, approvals, the ledger, devices and secrets."""
