from omop_plp.cli import command

command()
