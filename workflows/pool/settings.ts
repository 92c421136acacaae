// Gives a pool's machines the settings that change in place.
import { isLeaving, type Member, poolSettingsOf, type PoolState } from '../../model/pool/members';
import { currentPlacements, placementFor } from '../../model/pool/placements';
import { activity } from './activity';

const stayingIn = ({ members }: PoolState): Member[] => members.filter((member) => !isLeaving(member));
const named = (members: Member[]): Pick<Member, 'name' | 'uid'>[] =>
  members.map(({ name, uid }) => ({ name, uid }));

export async function updateMembers(state: PoolState, digest: string): Promise<void> {
  // This is set first, because a machine that joins in the meantime may clear it again.
  state.settings = digest;
  const staying = stayingIn(state);
  for (const placement of new Set(staying.map((member) => member.placement))) {
    const members = staying.filter((member) => member.placement === placement);
    const settings = poolSettingsOf(
      state.record,
      placementFor(currentPlacements(state.record.spec), members[0]!),
    );
    await activity("Give the machines the pool's settings").updateMembers(settings, named(members));
  }
}

/** Only a pool that has not been applied since format version 1 does this. */
export async function relabel(state: PoolState): Promise<void> {
  const { metadata } = state.record;
  const labels = JSON.stringify(metadata.labels);
  const staying = stayingIn(state);
  if (staying.length > 0) {
    await activity("Give the machines the pool's labels").relabelMembers(metadata, named(staying));
  }
  state.labels = labels;
}
