"""Masks identity terms, so that a score doesn't depend on which group a comment names."""

import re

# Each word also matches its plural in -s. "local" is valid as both a noun and an adjective.
_REPLACEMENTS = {
    "local": """agnostic atheist baptist buddhist catholic christian evangelical hindu islamic jain
        jew jewish mormon moslem muslim pagan protestant quaker shia shiite sikh sunni
        aboriginal african arab asian black caucasian european hispanic indigenous latina latino
        latinx roma romani white
        asexual bisexual cis cisgender gay heterosexual homosexual intersex lesbian lgbt lgbtq
        nonbinary queer straight trans transgender transsexual female male
        afghan albanian american argentinian armenian australian bangladeshi bosnian brazilian
        british canadian chinese colombian croat croatian cuban dutch egyptian english ethiopian
        filipino french german greek haitian hungarian indian indonesian iranian iraqi irish israeli
        italian jamaican japanese kenyan korean kurd kurdish lebanese macedonian mexican moroccan
        nigerian norwegian pakistani palestinian polish portuguese romanian russian saudi scottish
        serb serbian somali spanish swedish syrian thai turk turkish ukrainian venezuelan
        vietnamese""",
    "belief": "atheism buddhism catholicism christianity hinduism islam judaism sikhism",
    "person": "man woman",
    "people": "men women",
}
IDENTITY_GROUPS = [tuple(words.split()) for words in _REPLACEMENTS.values()]
_NEUTRAL_TERMS = {
    f"{word}{suffix}": f"{neutral_term}{suffix}"
    for neutral_term, words in _REPLACEMENTS.items()
    for word in words.split()
    for suffix in ("", "s")
}
IDENTITY_TERMS = tuple(_NEUTRAL_TERMS)
_WORD = re.compile(r"[a-z]+")


def mask_identities(text: str) -> str:
    """Replace terms for religion, ethnicity, nationality, gender and sexual orientation.

    Args:
        text: Normalized, and therefore lowercase, text.

    Returns:
        The text with a neutral word in place of each term.
    """
    return _WORD.sub(lambda match: _NEUTRAL_TERMS.get(match[0], match[0]), text)
