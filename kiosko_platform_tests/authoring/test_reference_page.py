from kiosko_platform_tests.reference_page import PAGE, page


def test_the_reference_page_says_what_the_models_say():
    fix = "The models changed. Run: python -m kiosko_platform_tests.reference_page"
    assert PAGE.read_text(encoding="utf-8") == page(), fix
