"""``graphkd fit``: from annotations to an exported model and its report, within a set time."""
