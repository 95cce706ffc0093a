"""XML from strangers, for the formats that are built on it."""

from xml.etree import ElementTree

from subtone_learner.errors import InputError


def parse_xml(text: str) -> ElementTree.Element:
    # Without declared entities, XML can neither expand nor name other files, and the fast C parser is safe.
    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which are refused: write their text out")
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"not well-formed XML ({error})") from None


def local_name(tag: str) -> str:
    """A tag or an attribute's name without its namespace, which differs from one version of a format to the next."""
    return tag.rpartition("}")[2]
