import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { chromium, type Browser, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { inNamespace, installation, namespaceNamed, probeReportOn, withApiServer } from '../support/api-server.js';
import * as make from '../support/objects.js';
import { withFolder } from '../support/process.js';

const HOSTILE = '</script><img src=x onerror="document.title=1">&amp;';

const workload = (namespace: string, name: string, container: object) =>
  inNamespace(namespace, make.workload('Rollout', container, { name }));
const [stormy, saved] = ['stormy', 'saved'].map((name) => workload('shop', name, make.soundContainer()));
const SMALL = [
  ...installation(),
  ...['shop', 'search'].map((name) => namespaceNamed(name)),
  stormy,
  saved,
  workload('shop', 'shared', make.sharedEndpoint()),
  workload('search', HOSTILE, make.soundContainer({ name: HOSTILE, command: ['npm', 'start'] })),
  probeReportOn(stormy, {
    findings: [{ rule: 'restart-storm', message: HOSTILE, fix: 'give liveness its own endpoint' }],
  }),
  probeReportOn(saved, { starts: [30, 150, 290], stops: [6], prevented: 3 }),
];

let browser: Browser;
beforeAll(async () => {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  browser = await chromium.launch({ executablePath });
});
afterAll(() => browser.close());

/** Opens the audit of these objects from a file. No test may end with a request made, or an error on the console. */
async function withReport(objects: any[], options: object, use: (page: Page) => Promise<void>) {
  const { stdout } = await withApiServer({ objects }, ({ ask }) => ask(['audit', '-A', '-o', 'html']));
  await withFolder({ 'report.html': stdout }, async (folder) => {
    const page = await browser.newPage({ permissions: ['clipboard-read', 'clipboard-write'], ...options });
    const events: string[] = [];
    page.on('request', (request) => events.push(request.url()));
    page.on('console', (message) => events.push(message.text())).on('pageerror', ({ message }) => events.push(message));
    const url = pathToFileURL(`${folder}/report.html`).href;
    await page.goto(url);
    await use(page);
    expect(events).toEqual([url]);
    await page.close();
  });
}

const shown = (page: Page) => page.locator('#workloads > details:visible > summary > b').allTextContents();

test('it opens with what needs attention and what was prevented, and names stay text', () =>
  withReport(SMALL, {}, async (page) => {
    const [attention, prevented] = await page.locator('.lead section').allInnerTexts();
    expect(attention).toMatch(
      /2 of 4 workloads.*shop\/stormy seen: restart-storm.*shop\/shared deny: shared-endpoint/s,
    );
    expect(prevented).toContain('Rollout shop/saved: 3 killed starts');
    expect(await shown(page)).toContain(`Rollout search/${HOSTILE}`);
    expect([await page.title(), await page.locator('img').count()]).toEqual(['probeguard audit', 0]);
  }));

test('it filters by namespace, rule and action, and searches', () =>
  withReport(SMALL, {}, async (page) => {
    await page.selectOption('#namespace', 'shop');
    expect(await shown(page)).toEqual(['stormy', 'shared', 'saved'].map((name) => `Rollout shop/${name}`));
    await page.selectOption('#action', 'warn');
    expect(await shown(page)).toEqual(['Rollout shop/stormy']);
    await page.selectOption('#rule', 'shared-endpoint');
    expect([await shown(page), await page.getByRole('status').innerText()]).toEqual([[], '0 of 4 match']);
    for (const id of ['#namespace', '#action', '#rule']) await page.selectOption(id, '');
    await page.getByRole('searchbox', { name: 'Search' }).fill('HEALTHZ shop');
    expect(await shown(page)).toEqual(['Rollout shop/shared']);
  }));

test('the keyboard alone leads from a headline to its fix on the clipboard', () =>
  withReport(SMALL, {}, async (page) => {
    for (const key of ['Tab', 'Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
    await page.getByRole('button', { name: 'Copied' }).waitFor();
    expect(await page.evaluate('navigator.clipboard.readText()')).toBe('give liveness its own endpoint');
  }));

test('the plot puts each start between zero and what is allowed', () =>
  withReport(SMALL, {}, async (page) => {
    await page.getByRole('link', { name: 'shop/saved' }).click();
    const plot = page.locator('figure:visible').first();
    expect(await plot.locator('figcaption').innerText()).toBe('3 starts took 30 to 290 s, of 300 s allowed');
    const middles = (selector: string) =>
      plot
        .locator(selector)
        .evaluateAll((marks) => marks.map((mark: any) => mark.getBBox().x + mark.getBBox().width / 2));
    const [[half], [limit], dots] = [await middles('.axis'), await middles('.limit'), await middles('circle')];
    expect(dots.map((x) => Math.round(150 + (150 * (x - half)) / (limit - half)))).toEqual([30, 150, 290]);
  }));

test('on a phone in dark mode it is dark, and nothing is wider than the screen', () =>
  withReport(SMALL, { viewport: { width: 360, height: 700 }, isMobile: true, colorScheme: 'dark' }, async (page) => {
    for (const summary of await page.locator('summary').all()) await summary.click();
    expect(
      await page.evaluate('[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]'),
    ).toEqual([360, 'rgb(15, 19, 24)']);
  }));

test('without its script it still shows every workload', () =>
  withReport(SMALL, { javaScriptEnabled: false }, async (page) => expect(await shown(page)).toHaveLength(4)));

test('of 5,000 workloads it shows a hundred at a time, and finds any', () =>
  withReport(
    Array.from({ length: 5000 }, (_, n) => workload(`team-${n % 100}`, `app-${n}-x`, make.sharedEndpoint())),
    {},
    async (page) => {
      expect(await page.locator('#count').innerText()).toBe('5000 of 5000 match; showing 100');
      await page.click('#more');
      expect(await shown(page)).toHaveLength(200);
      await page.fill('#search', 'app-4999-x');
      expect(await shown(page)).toEqual(['Rollout team-99/app-4999-x']);
    },
  ));
