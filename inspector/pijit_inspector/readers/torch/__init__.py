"""The structured log that torch.compile writes under TORCH_TRACE."""
