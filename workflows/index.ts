export { cluster } from './cluster';
export { createMachine } from './create';
export { deleteMachine } from './delete';
export { host } from './provider/host';
export { machine } from './machine';
export { deleteOrphan } from './provider/orphan';
export { pool } from './pool';
export { watch } from './provider/watch';
