export { Worker as UntimedWorker } from '../temporal/worker';
