"""How the model does here: readers' labels, blind review, local figures and drift."""
