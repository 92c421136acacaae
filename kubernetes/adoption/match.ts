// Decides which instance a Node runs on. A wrong match would later destroy the wrong VM, so any doubt is a refusal.
import { someOf } from '../../model/text';
import { sameAddress, sameHardware, sameProviderId } from '../identity';
import type { Node } from '../objects';

/** What a provider says about an instance. */
export interface InstanceFacts {
  id: string;
  name: string;
  addresses: string[];
  providerId?: string;
  systemUuid?: string;
}

/** Each comparison returns nothing if one side lacks the fact. */
type Comparison = (node: Node, instance: InstanceFacts) => boolean | undefined;

const sameName: Comparison = ({ metadata }, { name }) => metadata.name === name.toLowerCase() || undefined;

/** The strongest evidence comes first. */
const EVIDENCE: [string, Comparison][] = [
  ['provider ID', sameProviderId],
  ['hardware ID', sameHardware],
  ['address', sameAddress],
  ['name', sameName],
];

/** The strongest fact that both sides have decides. */
function compare(node: Node, instance: InstanceFacts): { by: string; isSame: boolean } | undefined {
  for (const [by, comparison] of EVIDENCE) {
    const isSame = comparison(node, instance);
    if (isSame !== undefined) return { by, isSame };
  }
  return undefined;
}

export type Match<Instance> = { instance: Instance; by: string } | { refusal: string };

export function matchOf<Instance extends InstanceFacts>(node: Node, instances: Instance[]): Match<Instance> {
  let matches = instances.filter((instance) => compare(node, instance)?.isSame);
  // Cloned hardware can share an ID, so weaker evidence may choose between equals. A name is too weak for that.
  for (const [, comparison] of EVIDENCE.slice(0, -1)) {
    const narrower = matches.filter((instance) => comparison(node, instance));
    if (narrower.length > 0) matches = narrower;
  }
  if (matches.length === 1) return { instance: matches[0]!, by: compare(node, matches[0]!)!.by };
  if (matches.length > 1) {
    return {
      refusal: `It is ambiguous, because it matches the instances ${someOf(matches.map(({ id }) => id))}.`,
    };
  }
  const namesake = instances.find((instance) => sameName(node, instance));
  return {
    refusal: namesake
      ? `The instance ${namesake.id} has its name, but another ${compare(node, namesake)!.by}.`
      : 'No instance has its provider ID, its hardware ID, its address or its name.',
  };
}

/**
 * Checks an instance that a person has named. Addresses can differ behind NAT, so the same name outweighs them.
 * `isVouchedFor` stands in for evidence where there is none, and never outweighs any.
 */
export function whyNotOn(node: Node, instance: InstanceFacts, isVouchedFor = false): string | undefined {
  const { name } = node.metadata;
  const { by, isSame = isVouchedFor } = compare(node, instance) ?? {};
  if (isSame || (by === 'address' && sameName(node, instance))) return undefined;
  return by
    ? `The Node ${name} does not run on the instance ${instance.id}, which has another ${by}.`
    : `Nothing shows that the Node ${name} runs on the instance ${instance.id}: they have no provider ID, hardware ID or address to compare, and their names differ. If you are sure, set spec.adopt.unverified.`;
}
