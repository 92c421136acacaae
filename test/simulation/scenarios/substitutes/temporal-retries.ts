// A simulated connection repeats its calls by itself.
export const retryInterceptors = () => [];
