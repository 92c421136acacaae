export { cluster } from './cluster';
export { createMachine } from './create';
export { deleteMachine } from './delete';
export { host } from './host';
export { machine } from './machine';
export { deleteOrphan } from './orphan';
export { pool } from './pool';
export { watch } from './watch';
