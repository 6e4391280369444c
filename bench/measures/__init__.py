"""One module for each measure. It defines `async def measure(folder)`, which yields `Row`s."""
