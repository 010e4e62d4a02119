from models_app.ledger.verify import recount


def differences():
    """The arms whose totals are not the ledger's."""
    return [arm for arm in recount() if not arm.agrees]
