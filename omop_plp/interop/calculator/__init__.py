"""A model as one offline page: a calculator, and a chart to print."""
