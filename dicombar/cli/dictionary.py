import click


@click.command("dictionary")
@click.argument("tool", type=click.Choice(["dcmtk", "orthanc"], case_sensitive=False))
def command(tool: str) -> None:
    """Print a dictionary that names our tags in another tool.

    \b
    Example:
      dicombar dictionary dcmtk > dicombar.dic
      dicombar dictionary orthanc > /etc/orthanc/dicombar.json
    """
    from dicombar.block.dictionaries import dcmtk_dictionary, orthanc_dictionary

    print(dcmtk_dictionary() if tool == "dcmtk" else orthanc_dictionary(), end="")
