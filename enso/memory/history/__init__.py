"""Reading the history that other assistants export. Each format has a module of its own."""
