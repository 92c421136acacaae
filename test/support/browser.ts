import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core';
import which from 'which';

/** The shell is the same engine without the browser's own windows, which cost twice as much as a test's page. */
const PROGRAMS = ['chromium-headless-shell', 'chromium'];

const executablePath =
  process.env.CHROMIUM ?? PROGRAMS.flatMap((name) => which.sync(name, { nothrow: true }) ?? [])[0];

export const CHROMIUM_MISSING = !executablePath && 'chromium on PATH, or its path in CHROMIUM';

const launchBrowser = () =>
  chromium.launch({
    executablePath,
    args: [
      '--disable-quic',
      '--disable-background-networking',
      '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });

/** Returns how to open a page in a new profile, which reaches nothing but loopback. Each name in `.test` leads there. */
export function withBrowser() {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser.close());
  return async (options: BrowserContextOptions = {}) => {
    const page = await browser.newPage({ viewport: { width: 1400, height: 1100 }, ...options });
    page.setDefaultTimeout(60_000);
    return page;
  };
}
