export { createMachine } from './create';
export { deleteMachine } from './delete';
export { machine } from './machine';
export { watch } from './watch';
