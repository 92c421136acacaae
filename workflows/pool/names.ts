import { uuid4 } from '@temporalio/workflow';

/** The suffix has only letters, so that it is never read as an ordinal, and no vowels, so that it spells no word. */
export function randomSuffix(salt: number): string {
  const letters = 'bcdfghjklmnpqrstvwxz';
  return Array.from({ length: 5 }, (_, place) => {
    const digit = Math.floor(salt / letters.length ** place);
    return letters[(Math.floor(Math.random() * letters.length) + digit) % letters.length];
  }).join('');
}

/** Adds the salt to both ends of a random UUID, since people and some providers go by a UID's first digits alone. */
export function saltedUid(salt: number): string {
  const plus = (digits: string): string =>
    ((parseInt(digits, 16) + salt) % 16 ** digits.length).toString(16).padStart(digits.length, '0');
  return uuid4().replace(/^\w+|\w+$/g, plus);
}
