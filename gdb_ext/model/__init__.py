"""What the languages and the front ends share: processes, frames and their rendering."""
