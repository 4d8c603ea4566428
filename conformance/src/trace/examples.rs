//! A script for each rule, so that even the shortest check exercises all that a port supports.

use super::Rule;
use crate::lang::Script;

impl Rule {
    /// Scripts that exercise it, one for each of the features that can. Any script exercises the
    /// rules that have none.
    pub(crate) fn examples(self) -> impl Iterator<Item = Script> {
        let texts: &[&str] = match self {
            Self::PoolDrain | Self::PoolOrder => {
                &["push p; a = new; b = new; autorelease a; push q; autorelease b; pop p"]
            }
            Self::PoolKeep => &["push p; a = new; autorelease a; push q; pop q; pop p"],
            Self::PoolThread => &["push p; a = new; autorelease a; on t { push q; pop q }; pop p"],
            Self::PoolDeallocAutorelease => {
                &["push p; a = new { b = new; autorelease b }; autorelease a; pop p"]
            }
            Self::PoolDeallocPool => {
                &["push p; a = new { push q; b = new; autorelease b; pop q }; autorelease a; pop p"]
            }
            Self::PoolMissing => &["a = new; autorelease a"],
            Self::PoolThreadExit => &["on t { push p; a = new; autorelease a }; exit t"],
            Self::CallResult => &["a = new; b = retain a; b = retain nil"],
            Self::CountDealloc => &["a = new; release a"],
            Self::CountStoreStrong => &["a = new; b = new; a = b; a = a; a = nil"],
            Self::CountDyingSelf => &[
                "a = new { local = retain self }; release a",
                "b = new { local = retain self[1] }; a = new { release b }; release a",
            ],
            Self::CountImmortal => &["a = new tagged; release a", "a = new immortal; release a"],
            Self::CountOwn => &["a = new own-count; release a", "a = new subclass; release a"],
            Self::CountAttached => {
                &["a = new; b = new; attach a b; b = new; attach a b; release b; release a"]
            }
            Self::CountRace => {
                &["a = new; b = retain a; race { side { release a } side { release b } }"]
            }
            Self::CountExact => &["a = new; count a", "a = new traced; release a"],
            Self::CountUnbalancedSelf => &["a = new { release self }; release a"],
            Self::ReturnPool => &["push p; a = new; return a; push q; pop q; pop p"],
            Self::ReturnClaim => &[
                "a = new; a = claim a; release a",
                "push p; a = new; return a; later; a = claim; release a",
            ],
            Self::ReturnUnsafeClaim => {
                &["a = new; unsafe-claim a", "push p; a = new; return a; later; unsafe-claim"]
            }
            Self::ReturnHandOff => &["push p; a = new; return a; a = claim; release a; pop p"],
            Self::ReturnUnsafeHandOff => &["push p; a = new; return a; unsafe-claim; pop p"],
            Self::WeakLoad => &["a = new; w = weak a; load w"],
            Self::WeakZero => &[
                "a = new; w = weak a; release a; load w",
                "a = new { load w; load w }; w = weak a; release a",
            ],
            Self::WeakStore => &["a = new; b = new; w = weak a; w = weak b; release a; load w"],
            Self::WeakStoreDying => &["a = new { w = weak self }; release a"],
            Self::WeakCopy => &["a = new; w = weak a; x = copy w; load x; release a; load x"],
            Self::WeakMove | Self::WeakMoveSource => {
                &["a = new; w = weak a; x = move w; load w; load x; release a; load x"]
            }
            Self::WeakDestroy => &["a = new; w = weak a; destroy w; release a"],
            Self::WeakRace => &["a = new; w = weak a; race { side { release a } side { load w } }"],
            Self::WeakBits => &["a = new; w = weak a; peek w; release a; peek w"],
            Self::WeakZeroed => &["zero w; load w; a = new; w = weak a; release a; load w"],
            Self::AssociationGet => &[
                "push p; a = new; b = new; attach-atomic a.1 b; release b; attached a.1; detach a; pop p",
            ],
            Self::AssociationAssign => {
                &["a = new; b = new; attach-assign a b; release a; release b"]
            }
            Self::AssociationOrder => {
                &["a = new; b = new; attach a.1 b; b = new; attach a b; release b; release a"]
            }
            Self::PropertySet => {
                &["a = new; b = new; store a b; b = new; store a b; release b; release a"]
            }
            Self::PropertyGet => &[
                "push p; a = new; b = new; set-atomic a b; release b; get-atomic a; set a nil; pop p",
            ],
            Self::PropertyRace => &[
                "a = new; b = new; set-atomic a b; release b; race { side { set-atomic a nil } side { push p; get-atomic a; pop p } }",
            ],
            Self::ObjectLock => &["a = new; synchronize a; release a"],
            Self::ObjectClass => &["a = new; set-class a; release a"],
            Self::BlockCount => &[
                "a = new block; b = block-copy a; block-release a; block-release b",
                "a = new arc-block; release a",
                "a = new stored-block; release a",
            ],
            Self::BlockCapture => &[
                "a = new byref-block; release a",
                "a = new nested-block; release a",
                "a = new capturing-block; release a",
                "a = new data-block; release a",
            ],
            Self::SafetyLeak => &["soak 600; a = new"],
            Self::SafetyCrash
            | Self::SafetyHang
            | Self::SafetyMemory
            | Self::ModelTrace
            | Self::ScriptExpect => &[],
        };
        texts.iter().map(|text| text.parse().expect("the tests parse every example"))
    }
}
