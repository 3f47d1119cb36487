"""What a person does on the teaching page. Each step waits until the page has finished with the server."""

from playwright.sync_api import expect

_SPANS = """marks => marks.map(mark => {
    const copy = mark.cloneNode(true);
    copy.querySelectorAll(".tag").forEach(tag => tag.remove());
    return [copy.textContent, mark.lastChild.firstChild.textContent];
})"""


class TeachingPage:
    def __init__(self, page):
        self.page = page
        self.text, self.status, self.problem = map(page.locator, ("#text", "#status", "#problem"))
        self.settle()

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=120_000)

    def reload(self):
        self.page.reload()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def click(self, button):
        self.page.get_by_role("button", name=button).click()
        self.settle()

    def search(self, query):
        """Opens the first record that is found."""
        self.press("/")
        self.page.keyboard.insert_text(query)
        self.press("Enter")
        expect(self.page.locator("#list button").first).to_be_focused(timeout=60_000)
        self.press("Enter")

    def name_label(self, name):
        self.press("n")
        self.page.keyboard.insert_text(name)
        self.press("Enter")

    def choose(self, label, **options):
        self.page.locator("#labels button", has_text=label).click(**options)

    def word(self, word):
        return self.text.get_by_text(word, exact=True).first

    def drag(self, first, last):
        self.word(first).drag_to(self.word(last))

    def record_id(self):
        return self.page.locator("#record-id").text_content()

    def spans(self):
        return list(map(tuple, self.text.locator("mark").evaluate_all(_SPANS)))
