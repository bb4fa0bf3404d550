import { buildImage, NEWEST, ownCluster, withLab, type Run } from './lab.js';

const demo = (run: Run) => run(['npx', 'tsx', 'test/lab/demo.ts']);

const own = ownCluster();
if (!own) await buildImage();
process.exitCode = await (own ? demo(own) : withLab(NEWEST, demo));
