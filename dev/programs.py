"""Programs that only the tests need."""

from spanwatch_services.local.programs import Program

CHROMIUM = Program(("chromium", "chromium-browser", "google-chrome"), apt="chromium", brew="chromium")
